"""Turns a source into JSON data, before its transcript format is known.

Read the modules in the order in which the data passes through them:

1. `sources` opens a path, a folder or a file, or takes objects in memory.
2. `decoding` turns bytes into text. It unpacks gzip and zip, and limits the size.
3. `parsing` turns text into JSON data, with `yaml_text` for cassettes.
4. `nodes` wraps that data, so that an error can name its place in the file.
"""

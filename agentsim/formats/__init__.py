"""Reads and writes runs: in our own format, and in other tools' transcripts.

Read `transcripts` first. It has `input` turn a source into JSON data, and gives that data to
`native` if the file is ours, or else to one of the `readers`. `wires` holds the providers' HTTP
formats, which both the SDK adapters and the cassette reader use.
"""

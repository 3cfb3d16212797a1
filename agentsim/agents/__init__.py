"""Our own agent: its loop, models, tools and toolsets."""

"""The listed problems: where they come from, what they show, and whether they can be judged."""

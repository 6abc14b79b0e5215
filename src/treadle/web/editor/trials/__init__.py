"""Try it: `form` starts a trial of the draft, `attempts` runs it beside the pages, and `outcome` is what they show."""

"""`audit`: misfiled faces, one person under two names, folders of several people, and duplicates.
`duplicates.py` and `labels.py` gather the evidence, and `mistakes.py` draws the conclusions."""

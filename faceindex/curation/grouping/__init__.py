"""How `group` sorts faces into people. `link.py` chooses among three ways, which all join by `linkage.py`:
along the exact graph, in rounds of cells, or from the last grouping."""

"""One module for each output format. `registry` dispatches to them."""

"""Work on pixels that needs no torch: measuring, straightening and cutting."""

"""`ol.export`: a function as C that needs no Python."""

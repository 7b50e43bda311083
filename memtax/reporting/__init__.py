"""Tables, figures and the page. It is not named `report`, which would hide the function `memtax.report`."""

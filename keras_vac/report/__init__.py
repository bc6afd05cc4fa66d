"""Tables, plots and the HTML report, made from the plain dict of `results.json`."""

"""Reading, resizing and blurring pictures."""

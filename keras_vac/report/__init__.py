"""Tables, plots and the HTML report, made from the plain dict of `results.json`."""

from keras_vac.report.counts import pack_counts, unpack_counts
from keras_vac.report.intervals import mean_interval, wilson_interval
from keras_vac.report.page import html_report, html_table
from keras_vac.report.schema import FORMAT
from keras_vac.report.spreadsheet import results_csv
from keras_vac.report.storage import check_report_folder, read_results, save_plots, write_report
from keras_vac.report.text import text_table

__all__ = [
    "FORMAT",
    "check_report_folder",
    "html_report",
    "html_table",
    "mean_interval",
    "pack_counts",
    "read_results",
    "results_csv",
    "save_plots",
    "text_table",
    "unpack_counts",
    "wilson_interval",
    "write_report",
]

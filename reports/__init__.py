"""Turn a run's stored results into summary tables, figures and HTML reports."""

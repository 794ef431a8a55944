"""An analysis as events, tables and figures."""

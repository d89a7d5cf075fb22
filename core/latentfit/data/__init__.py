"""What everything else works on: trials, series, parameters and errors."""

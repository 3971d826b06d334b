"""The settings panels: a form model that knows no view, and the views that draw it."""

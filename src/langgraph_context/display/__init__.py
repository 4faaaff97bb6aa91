"""What people look at: terminal views, notebook HTML and the plot."""

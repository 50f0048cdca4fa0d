"""Growing forests and boosting."""

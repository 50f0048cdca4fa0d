"""The console's routes, a file for each part of it. They call the logic that the API calls."""

"""Finding the enrolled pictures that are most like a query."""

"""What each routine means."""

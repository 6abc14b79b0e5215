"""What people see of jobs and runs, and what they do to them."""

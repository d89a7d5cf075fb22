"""What all job kinds share: settings, planning, and the view of a job's fits."""

"""Running a study: on Ray Tune or in this process. Ray is imported only once a trial needs it."""

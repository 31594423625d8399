//! Starting the checked program, and following its processes.

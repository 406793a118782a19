//! Namespaces, mounts, cgroup, capabilities, seccomp and init.

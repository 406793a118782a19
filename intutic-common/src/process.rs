//! The records about processes, and what the programs must know of the kernel to write them.

/// An exec's record has at most this much of its arguments.
pub const MAX_ARGUMENT_BYTES: usize = 16 << 10;
/// The last name of each path in an exec's record. No file can have this name.
pub const ROOT_NAME: u8 = b'/';

/// A fork, an exec or an exit.
///
/// An exec's record goes on with its arguments, the path that was given to `execve`, the names in
/// the working folder's path and the names in the executable's path. Each of these ends with a NUL.
/// The names of a path go from the last to the first, and are followed by [`ROOT_NAME`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "user", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct ProcessEvent {
    pub kind: u32,
    /// In the machine's root pid namespace.
    pub pid: u32,
    /// A fork's new pid, an exec's bytes of arguments, or an exit's status as `wait` gives it.
    pub value: u32,
    /// How many process events were lost before this one.
    pub lost: u32,
    /// In nanoseconds of the monotonic clock.
    pub time: u64,
}

/// Where the kernel's structures have the fields that the programs read, in bytes. Each name is
/// that of a structure, followed by that of its field.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "user", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct KernelLayout {
    pub task_pid: u32,
    pub task_tgid: u32,
    pub task_mm: u32,
    pub task_fs: u32,
    pub task_signal: u32,
    pub task_exit_code: u32,
    pub signal_live: u32,
    pub signal_group_exit_code: u32,
    pub mm_arg_start: u32,
    pub mm_arg_end: u32,
    pub mm_exe_file: u32,
    pub binprm_filename: u32,
    pub fs_pwd: u32,
    pub file_path: u32,
    pub path_mnt: u32,
    pub path_dentry: u32,
    pub dentry_parent: u32,
    pub dentry_name: u32,
    pub vfsmount_root: u32,
    pub mount_mnt: u32,
    pub mount_parent: u32,
    pub mount_mountpoint: u32,
}

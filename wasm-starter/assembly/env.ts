// What the host offers. A module takes its name from this file's.

export declare function log_info(pointer: usize, length: i32): void;

export declare function read_referenced_file(
  path: usize,
  pathLength: i32,
  out: usize,
  room: i32,
): i32;

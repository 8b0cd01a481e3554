//! When two times differ by no more than chance.

use os::clock::{MILLISECOND, Micros};

/// `effect` is the wall time that their difference accounts for.
pub fn times_are_alike([a, b]: [Micros; 2], effect: Micros, longer_run: Micros) -> bool {
    a.abs_diff(b) < a.max(b) / 5 || effect < (longer_run / 50).max(100 * MILLISECOND)
}

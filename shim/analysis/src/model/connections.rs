//! Works out what no single event says: the phases and addresses of calls, and the calls of API requests.

use super::{Run, attribution, naming, phase_placement};

pub fn connect(run: &mut Run) {
    phase_placement::place_calls(run);
    naming::name_calls(run);
    attribution::attribute(run);
}

//! Where a launch's recording goes.

use std::path::PathBuf;

use journal::ids::LaunchNumber;

pub struct RecordingPlace {
    pub run_folder: PathBuf,
    pub launch: LaunchNumber,
    /// Launches for which this is the same have the same schema.
    pub provider_identity: String,
}

//! What the checks of one launch are given.

use std::path::PathBuf;

use journal::Home;
use text::token::TokenKey;

pub struct CheckSettings {
    /// Where the launch that is asked for the schema leaves it for the others. It lasts as long as the command.
    pub schema_file: PathBuf,
    /// Where what applies did to each type is kept for later runs, and what this directory's provider is known by.
    pub earlier_applies: Option<(PathBuf, String)>,
    /// For the tokens that stand for values. A lasting install has none.
    pub key: Option<TokenKey>,
    /// Its lasting key makes the tokens by which `recover` knows an object. A replay has none.
    pub home: Option<Home>,
    /// Whether the command will plan each change a second time.
    pub plans_twice: bool,
}

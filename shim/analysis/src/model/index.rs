//! Positions in a run's lists. Each fits only its own list, as in `run.calls[index]`.

use std::ops::{Index, IndexMut};

use super::{ApiRequest, Call, Command, Launch, Phase, Visit};

macro_rules! index {
    ($name:ident, $item:ty) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        pub struct $name(pub(super) usize);

        impl $name {
            /// For a list that is made to go beside the run's own.
            pub fn position(self) -> usize {
                self.0
            }
        }

        impl Index<$name> for Vec<$item> {
            type Output = $item;

            fn index(&self, index: $name) -> &$item {
                &self[index.0]
            }
        }

        impl IndexMut<$name> for Vec<$item> {
            fn index_mut(&mut self, index: $name) -> &mut $item {
                &mut self[index.0]
            }
        }
    };
}

index!(CommandIndex, Command);
index!(PhaseIndex, Phase);
index!(VisitIndex, Visit);
index!(LaunchIndex, Launch);
index!(CallIndex, Call);
index!(RequestIndex, ApiRequest);

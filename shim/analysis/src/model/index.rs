//! Positions in a run's lists. Each fits only its own list, as in `run.calls[index]`.

macro_rules! index {
    ($name:ident) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        pub struct $name(pub(super) usize);

        impl $name {
            /// For a list that is made to go beside the run's own.
            pub fn position(self) -> usize {
                self.0
            }
        }
    };
}

index!(CommandIndex);
index!(PhaseIndex);
index!(VisitIndex);
index!(LaunchIndex);
index!(CallIndex);
index!(RequestIndex);

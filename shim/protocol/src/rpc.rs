//! What each RPC is. No other code knows an RPC by its name.

use super::{Fields, Role};

/// go-plugin asks a plugin to exit with this call.
pub const SHUTDOWN_PATH: &str = "/plugin.GRPCController/Shutdown";
/// The calls that go-plugin makes to every plugin.
pub const GO_PLUGIN_CALLS: [&str; 4] = ["Shutdown", "StreamStdio", "StartStream", "Check"];
const GO_PLUGIN_SERVICES: [&str; 3] = ["/plugin.GRPC", "/grpc.health.", "/grpc.reflection."];

/// What a call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Asks for a description of the provider, which depends on no configuration.
    Describes,
    Validates,
    /// Can reach the outside, and changes nothing there.
    Reads,
    /// Can issue or revoke a credential.
    Leases,
    /// Can change infrastructure or stored state.
    Changes,
    /// Concerns only the provider's process.
    Controls,
}

/// What a call's values are of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carries {
    Nothing,
    ProviderConfig,
    Resource,
    DataSource,
    Ephemeral,
    List,
    Function,
    Action,
    StateStore,
}

macro_rules! rpc_table {
    ($($name:ident $(was $older:literal)?: $effect:ident, $carries:ident;)*) => {
        /// The provider's calls, by their names in protocol 6, and then the others.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Rpc {
            $($name,)*
            /// go-plugin's request to exit.
            Shutdown,
            /// Any other call of go-plugin's own.
            GoPlugin,
            /// A call that is newer than this build.
            Unknown,
        }

        impl Rpc {
            /// The provider's calls that this build knows.
            pub const KNOWN: &[Self] = &[$(Self::$name),*];

            /// Its name in protocol 6. For a call that is not the provider's or not known, see [`name_at`].
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)*
                    _ => None,
                }
            }

            /// Its name in protocol 5, where that differs.
            pub fn older_name(self) -> Option<&'static str> {
                match self {
                    $($(Self::$name => Some($older),)?)*
                    _ => None,
                }
            }

            pub fn effect(self) -> Effect {
                match self {
                    $(Self::$name => Effect::$effect,)*
                    Self::Shutdown | Self::GoPlugin => Effect::Controls,
                    // The cautious answer.
                    Self::Unknown => Effect::Changes,
                }
            }

            pub fn carries(self) -> Carries {
                match self {
                    $(Self::$name => Carries::$carries,)*
                    _ => Carries::Nothing,
                }
            }

            fn named(name: &str, protocol: u32) -> Self {
                match name {
                    $(stringify!($name) => Self::$name,)*
                    $($($older if protocol == 5 => Self::$name,)?)*
                    _ => Self::Unknown,
                }
            }
        }
    };
}

rpc_table! {
    GetMetadata: Describes, Nothing;
    GetProviderSchema was "GetSchema": Describes, Nothing;
    GetResourceIdentitySchemas: Describes, Nothing;
    GetFunctions: Describes, Nothing;

    ValidateProviderConfig was "PrepareProviderConfig": Validates, ProviderConfig;
    ConfigureProvider was "Configure": Reads, ProviderConfig;
    StopProvider was "Stop": Controls, Nothing;

    ValidateResourceConfig was "ValidateResourceTypeConfig": Validates, Resource;
    UpgradeResourceState: Reads, Resource;
    UpgradeResourceIdentity: Reads, Resource;
    ReadResource: Reads, Resource;
    PlanResourceChange: Reads, Resource;
    ApplyResourceChange: Changes, Resource;
    ImportResourceState: Reads, Resource;
    MoveResourceState: Reads, Resource;
    GenerateResourceConfig: Reads, Resource;

    ValidateDataResourceConfig was "ValidateDataSourceConfig": Validates, DataSource;
    ReadDataSource: Reads, DataSource;

    ValidateEphemeralResourceConfig: Validates, Ephemeral;
    OpenEphemeralResource: Leases, Ephemeral;
    RenewEphemeralResource: Leases, Ephemeral;
    CloseEphemeralResource: Leases, Ephemeral;

    ValidateListResourceConfig: Validates, List;
    ListResource: Reads, List;

    CallFunction: Reads, Function;

    ValidateActionConfig: Validates, Action;
    PlanAction: Reads, Action;
    InvokeAction: Changes, Action;

    ValidateStateStoreConfig: Validates, StateStore;
    ConfigureStateStore: Reads, StateStore;
    ReadStateBytes: Reads, StateStore;
    WriteStateBytes: Changes, StateStore;
    LockState: Changes, StateStore;
    UnlockState: Changes, StateStore;
    GetStates: Reads, StateStore;
    DeleteState: Changes, StateStore;
}

impl Rpc {
    /// The call with this HTTP/2 path.
    pub fn at(path: &str) -> Self {
        if let Some(name) = path.strip_prefix("/tfplugin5.Provider/") {
            Self::named(name, 5)
        } else if let Some(name) = path.strip_prefix("/tfplugin6.Provider/") {
            Self::named(name, 6)
        } else if path == SHUTDOWN_PATH {
            Self::Shutdown
        } else if GO_PLUGIN_SERVICES.iter().any(|service| path.starts_with(service)) {
            Self::GoPlugin
        } else {
            Self::Unknown
        }
    }

    /// For a name from a provider's log or stack, which may be that of either protocol.
    pub fn of_either_protocol(name: &str) -> Self {
        Self::named(name, 5)
    }

    pub fn is_go_plugins(self) -> bool {
        matches!(self, Self::Shutdown | Self::GoPlugin)
    }

    pub fn describes_provider(self) -> bool {
        self.effect() == Effect::Describes
    }

    pub fn reaches_outside(self) -> bool {
        matches!(self.effect(), Effect::Reads | Effect::Leases | Effect::Changes)
    }

    pub fn changes_things(self) -> bool {
        self.effect() == Effect::Changes
    }

    /// The fields that are read from its request, and those from its response. They come from `proto/provider.proto`.
    pub fn fields(self) -> (Fields, Fields) {
        include!(concat!(env!("OUT_DIR"), "/fields.rs"))
    }
}

/// The name that reports give to the call with this path: that of protocol 6, or else the path's last part.
pub fn name_at(path: &str) -> &str {
    Rpc::at(path).name().unwrap_or_else(|| last_part(path))
}

/// Whether go-plugin's own service answers it. Health checks and reflection ask about the provider.
pub fn is_about_the_process(path: &str) -> bool {
    path.starts_with("/plugin.")
}

/// The protocol of a provider's call with this path.
pub fn protocol_at(path: &str) -> u32 {
    if path.starts_with("/tfplugin5.") { 5 } else { 6 }
}

pub fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The path in one protocol of the call that had this path in either.
pub fn path_in(protocol: u32, path: &str) -> String {
    let older = Rpc::at(path).older_name().filter(|_| protocol == 5);
    format!("/tfplugin{protocol}.Provider/{}", older.unwrap_or(name_at(path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_protocols_give_one_rpc_and_an_unknown_one_may_change_things() {
        assert_eq!(Rpc::at("/tfplugin5.Provider/Configure"), Rpc::at("/tfplugin6.Provider/ConfigureProvider"));
        assert_eq!(path_in(5, "/tfplugin6.Provider/GetProviderSchema"), "/tfplugin5.Provider/GetSchema");
        assert!(Rpc::at("/tfplugin6.Provider/ReadAndRotate").changes_things());
        assert_eq!(name_at("/tfplugin6.Provider/ReadAndRotate"), "ReadAndRotate");
        assert!(!Rpc::at("/plugin.GRPCStdio/StreamStdio").changes_things());
    }
}

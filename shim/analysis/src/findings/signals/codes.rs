//! What an API's status and error code mean. This is the only place that reads a code.

use crate::model::ApiRequest;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    BadCredentials,
    NoPermission,
    Expired,
    ClockSkew,
    Quota,
    NoCapacity,
    InUse,
    NotFound,
    AlreadyExists,
    /// Something else is at work on the same object.
    Busy,
}

impl Code {
    /// In lower case, and with no `_`.
    fn parts(self) -> &'static str {
        match self {
            Self::BadCredentials => {
                "expiredtoken tokenexpired invalidtoken invalidclient invalidgrant invalidaccesskey unrecognizedclient \
                 authfailure authentication signaturedoesnotmatch"
            }
            Self::NoPermission => "accessdenied permissiondenied unauthorizedoperation authorization insufficientpr",
            Self::Expired => "expired",
            Self::ClockSkew => "skew",
            Self::Quota => "quota limit billing disabled",
            Self::NoCapacity => "capacity exhausted stockout allocationfailed",
            Self::InUse => "dependency inuse",
            Self::NotFound => "notfound nosuch doesnotexist nonexistent",
            Self::AlreadyExists => "exists alreadyowned duplicate",
            Self::Busy => "concurren inprogress aborted locked",
        }
    }

    pub fn is_in(self, request: &ApiRequest) -> bool {
        let Some(code) = request.error_code() else { return false };
        let code = code.to_lowercase().replace('_', "");
        self.parts().split(' ').any(|part| code.contains(part))
    }
}

//! The files that a confined program sees, and those that it may change.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, Ruleset, RulesetAttr as _, RulesetCreatedAttr as _, RulesetStatus, path_beneath_rules,
};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::pivot_root;

use crate::confinement::{Confinement, Plan};
use crate::files;

/// What a program needs in order to be loaded, and a script in order to be read.
const SYSTEM: [&str; 10] = [
    "/bin",
    "/etc/ld.so.cache",
    "/lib",
    "/lib64",
    "/nix/store",
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/lib",
    "/usr/share/zoneinfo",
];
/// It sees no others.
const DEVICES: [&str; 4] = ["/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];
const NONE: Option<&str> = None;

pub struct FileView {
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    /// Where the view is put together.
    root: PathBuf,
}

impl FileView {
    pub fn of(plan: &Plan, program: Option<&Path>) -> Self {
        let is_sealed = plan.confinement == Confinement::Sealed;
        let mut readable = match is_sealed {
            true => SYSTEM.map(PathBuf::from).to_vec(),
            false => files::entries(Path::new("/")),
        };
        readable.retain(|path| path.exists() && path != Path::new("/dev"));
        for path in
            program.into_iter().flat_map(|it| files::programs_named_by_script(it).into_iter().chain([it.into()]))
        {
            if path.is_absolute() && !readable.iter().any(|seen| path.starts_with(seen)) {
                readable.push(path);
            }
        }
        // A link on the way would lead out of the view while that is being made. A sealed one has no links.
        let place = |path: &OsString| Path::new(path).canonicalize().ok().filter(|_| !is_sealed).unwrap_or(path.into());
        let mut writable = DEVICES.map(PathBuf::from).to_vec();
        writable.extend(plan.workplace.iter().chain([&plan.folder]).map(place));
        Self { readable, writable, root: Path::new(&plan.folder).join("root") }
    }

    /// Makes the view all that there is.
    pub fn make_root(&self) -> io::Result<()> {
        let directory = std::env::current_dir()?;
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
        files::create_folder(&self.root)?;
        mount(Some("tmpfs"), &self.root, Some("tmpfs"), MsFlags::empty(), NONE)?;
        // It lies within a folder that is about to be mounted into it.
        mount(NONE, &self.root, NONE, MsFlags::MS_UNBINDABLE, NONE)?;
        for path in &self.readable {
            make_read_only(&self.add(path)?)?;
        }
        for path in &self.writable {
            self.add(path)?;
        }
        std::env::set_current_dir(&self.root)?;
        pivot_root(".", ".")?;
        umount2(".", MntFlags::MNT_DETACH)?;
        fs::create_dir_all(&directory)?;
        std::env::set_current_dir(directory)
    }

    /// Gives its place in the view.
    fn add(&self, path: &Path) -> io::Result<PathBuf> {
        let place = self.root.join(path.strip_prefix("/").unwrap_or(path));
        if path.is_dir() {
            fs::create_dir_all(&place)?;
        } else {
            fs::create_dir_all(place.parent().unwrap_or(&self.root))?;
            File::create_new(&place)?;
        }
        mount(Some(path), &place, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
        Ok(place)
    }

    /// A read-only mount leaves the mounts within it as they are, and lets pipes and sockets be written to.
    pub fn forbid_other_writes(&self) -> Result<(), Box<dyn std::error::Error>> {
        // An older kernel enforces as much of this as it knows.
        let newest = ABI::V9;
        let status = Ruleset::default()
            .handle_access(AccessFs::from_all(newest))?
            .create()?
            .add_rules(path_beneath_rules(["/"], AccessFs::from_read(newest)))?
            .add_rules(path_beneath_rules(&self.writable, AccessFs::from_all(newest)))?
            .restrict_self()?;
        if status.ruleset == RulesetStatus::NotEnforced { Err("the kernel lacks it".into()) } else { Ok(()) }
    }
}

fn make_read_only(place: &Path) -> io::Result<()> {
    // A user namespace may not take these away.
    const KEPT: [(FsFlags, MsFlags); 3] = [
        (FsFlags::ST_NOSUID, MsFlags::MS_NOSUID),
        (FsFlags::ST_NODEV, MsFlags::MS_NODEV),
        (FsFlags::ST_NOEXEC, MsFlags::MS_NOEXEC),
    ];
    let present = statvfs(place)?.flags();
    let kept: MsFlags = KEPT.into_iter().filter(|&(flag, _)| present.contains(flag)).map(|(_, flag)| flag).collect();
    Ok(mount(NONE, place, NONE, MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | kept, NONE)?)
}

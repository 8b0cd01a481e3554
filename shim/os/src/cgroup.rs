//! The limits and counters of this process's control groups, in version 1 or 2. It only reads. Elsewhere than on
//! Linux the files are missing, and all is unknown.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::clock::Micros;

/// Version 1 writes "no limit" as a number near the largest.
const UNLIMITED: u64 = 1 << 60;

/// What a control group allows. Journals store this type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    pub machine_memory: Option<u64>,
}

pub struct Cgroup {
    root: PathBuf,
    /// Our group in each hierarchy, then its ancestors: a pod's limit is on the parent of its containers.
    memory: Vec<PathBuf>,
    cpu: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counters {
    pub throttled: Option<Micros>,
    pub oom_kills: Option<u64>,
}

impl Counters {
    pub fn since(self, before: Self) -> Self {
        let rise = |now: Option<u64>, before: Option<u64>| Some(now?.saturating_sub(before?));
        Self { throttled: rise(self.throttled, before.throttled), oom_kills: rise(self.oom_kills, before.oom_kills) }
    }
}

impl Cgroup {
    pub fn own() -> Self {
        // Tests bring a tree of their own, since they may not touch the real one.
        Self::under(crate::environment::variable("_TFSHIM_SYSTEM_ROOT").unwrap_or_else(|| "/".into()).as_ref())
    }

    fn under(root: &Path) -> Self {
        let memberships = read(root, "proc/self/cgroup").unwrap_or_default();
        Self {
            root: root.to_owned(),
            memory: group_folders(root, &memberships, "memory"),
            cpu: group_folders(root, &memberships, "cpu"),
        }
    }

    pub fn limits(&self) -> Limits {
        Limits {
            memory: self.memory.iter().filter_map(|folder| memory_limit(folder)).min(),
            cpus: self.cpu.iter().filter_map(|folder| cpu_limit(folder)).min_by(f64::total_cmp),
            machine_memory: keyed(&self.root, "proc/meminfo", "MemTotal:").map(|kib| kib.saturating_mul(1024)),
        }
    }

    pub fn counters(&self) -> Counters {
        let throttled = |folder: &PathBuf| {
            keyed(folder, "cpu.stat", "throttled_usec")
                .or_else(|| Some(keyed(folder, "cpu.stat", "throttled_time")? / 1000))
        };
        // Only the nearest group: an ancestor also counts the kills of its other children.
        let kills = |folder: &PathBuf| {
            keyed(folder, "memory.events", "oom_kill").or_else(|| keyed(folder, "memory.oom_control", "oom_kill"))
        };
        Counters {
            throttled: self.cpu.iter().filter_map(throttled).reduce(u64::saturating_add),
            oom_kills: self.memory.first().and_then(kills),
        }
    }
}

/// Our group's folder for one controller, then those of its ancestors.
fn group_folders(root: &Path, memberships: &str, controller: &str) -> Vec<PathBuf> {
    // A line is `ID:CONTROLLERS:PATH`. That of version 2 names no controller.
    let lines: Vec<_> = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':')).collect();
    let version_1 = lines.iter().find(|(controllers, _)| controllers.split(',').any(|name| name == controller));
    let version_2 = lines.iter().find(|(controllers, _)| controllers.is_empty());
    let Some(&(controllers, path)) = version_1.or(version_2) else { return Vec::new() };

    let mut mount = root.join("sys/fs/cgroup").join(controllers);
    if !mount.is_dir() {
        mount = root.join("sys/fs/cgroup").join(controller);
    }
    // A container may see the host's path while its own group is mounted as the root.
    let groups = Path::new(path.trim_start_matches('/')).ancestors();
    groups.map(|group| mount.join(group)).filter(|folder| folder.is_dir()).collect()
}

fn memory_limit(folder: &Path) -> Option<u64> {
    // In version 1 a container cannot see its ancestors, and learns of their limit only from its statistics.
    let inherited = keyed(folder, "memory.stat", "hierarchical_memory_limit");
    let limits = [number(folder, "memory.max"), number(folder, "memory.limit_in_bytes"), inherited];
    limits.into_iter().flatten().filter(|&limit| limit < UNLIMITED).min()
}

fn cpu_limit(folder: &Path) -> Option<f64> {
    let (quota, period): (u64, u64) = match read(folder, "cpu.max") {
        Some(both) => {
            let (quota, period) = both.trim().split_once(' ')?;
            (quota.parse().ok()?, period.parse().ok()?)
        }
        None => (number(folder, "cpu.cfs_quota_us")?, number(folder, "cpu.cfs_period_us")?),
    };
    (period > 0).then(|| quota as f64 / period as f64)
}

fn read(folder: &Path, file: &str) -> Option<String> {
    std::fs::read_to_string(folder.join(file)).ok()
}

fn number(folder: &Path, file: &str) -> Option<u64> {
    read(folder, file)?.trim().parse().ok()
}

fn keyed(folder: &Path, file: &str, key: &str) -> Option<u64> {
    let text = read(folder, file)?;
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))?;
    value.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(files: &[(&str, &str)]) -> (Option<u64>, Option<f64>, Option<Micros>, Option<u64>) {
        let root = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = root.path().join(if name.starts_with("proc") {
                (*name).to_owned()
            } else {
                format!("sys/fs/cgroup/{name}")
            });
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        let cgroup = Cgroup::under(root.path());
        (cgroup.limits().memory, cgroup.limits().cpus, cgroup.counters().throttled, cgroup.counters().oom_kills)
    }

    #[test]
    fn version_2_takes_the_tightest_limit_of_the_ancestors() {
        let files = [
            ("proc/self/cgroup", "0::/pod/container\n"),
            ("pod/memory.max", "1000\n"),
            ("pod/memory.events", "oom_kill 9\n"),
            ("pod/cpu.max", "25000 100000\n"),
            ("pod/container/memory.max", "max\n"),
            ("pod/container/memory.events", "oom 5\noom_kill 2\noom_group_kill 0\n"),
            ("pod/container/cpu.max", "max 100000\n"),
            ("pod/container/cpu.stat", "nr_throttled 3\nthrottled_usec 700\n"),
        ];
        assert_eq!(found(&files), (Some(1000), Some(0.25), Some(700), Some(2)));
    }

    #[test]
    fn version_1_is_found_when_a_container_has_its_group_as_the_root() {
        let files = [
            ("proc/self/cgroup", "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n3:cpuset:/\n0::/\n"),
            ("memory/memory.limit_in_bytes", "2048\n"),
            ("memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n"),
            ("cpu,cpuacct/cpu.cfs_quota_us", "200000\n"),
            ("cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
            ("cpu,cpuacct/cpu.stat", "throttled_time 5000\n"),
        ];
        assert_eq!(found(&files), (Some(2048), Some(2.0), Some(5), Some(1)));
    }

    #[test]
    fn version_1_has_the_limit_of_an_ancestor_that_is_out_of_sight() {
        let files = [
            ("proc/self/cgroup", "5:memory:/ecs/task/container\n"),
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/memory.stat", "cache 1\nhierarchical_memory_limit 4096\nhierarchical_memsw_limit 8192\n"),
        ];
        assert_eq!(found(&files).0, Some(4096));
    }

    #[test]
    fn no_limit_and_no_files_are_both_unknown() {
        let files = [
            ("proc/self/cgroup", "2:memory:/\n1:cpu:/\n"),
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("cpu/cpu.cfs_quota_us", "-1\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
        ];
        assert_eq!([found(&files), found(&[])], [(None, None, None, None); 2]);
    }
}

//! Reads `/proc`.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::SocketAddr;
use std::ops::Range;

use procfs::net::{TcpNetEntry, TcpState};
use procfs::process::{FDPermissions, FDTarget, LimitValue, MMPermissions, MMapPath, Process};
use procfs::{Current as _, ProcResult, Uptime};

use super::{Child, Connects, Descriptors, OpenFiles, Socket, SocketState, tcp_info};
use crate::clock::{Micros, SECOND};

const MOST_DESCENDANTS: usize = 32;

fn process(pid: u32) -> ProcResult<Process> {
    Process::new(pid.cast_signed())
}

/// Those that these processes hold, without the connections among them.
pub fn sockets(pids: &[u32]) -> Option<Vec<Socket>> {
    let inodes: HashSet<_> = pids.iter().flat_map(|&pid| socket_inodes(pid).unwrap_or_default()).collect();
    let mut entries = procfs::net::tcp().ok()?;
    entries.extend(procfs::net::tcp6().unwrap_or_default());
    entries.retain(|entry| inodes.contains(&entry.inode));
    let own_ends: HashSet<_> = entries.iter().map(|entry| canonical(entry.local_address)).collect();
    entries.retain(|entry| entry.state != TcpState::Listen && !own_ends.contains(&canonical(entry.remote_address)));
    let mut sockets: Vec<_> = entries.iter().map(socket).collect();
    if sockets.iter().any(|socket| socket.state == SocketState::Open) {
        let flows = tcp_info::flows().unwrap_or_default();
        for socket in &mut sockets {
            socket.flow = flows.get(&socket.inode).copied();
        }
    }
    Some(sockets)
}

fn socket_inodes(pid: u32) -> ProcResult<Vec<u64>> {
    let mut inodes = Vec::new();
    for descriptor in process(pid)?.fd()?.flatten() {
        if let FDTarget::Socket(inode) = descriptor.target {
            inodes.push(inode);
        }
    }
    Ok(inodes)
}

fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

fn socket(entry: &TcpNetEntry) -> Socket {
    let state = match entry.state {
        TcpState::SynSent => SocketState::Connecting,
        TcpState::Established => SocketState::Open,
        TcpState::CloseWait => SocketState::ClosedByPeer,
        _ => SocketState::Closing,
    };
    // The kernel counts the first and the last packet of a connection as a byte each.
    let counted = |bytes: u32| if state == SocketState::Open { bytes.into() } else { 0 };
    Socket {
        inode: entry.inode,
        peer: canonical(entry.remote_address),
        state,
        unsent_bytes: counted(entry.tx_queue),
        unread_bytes: counted(entry.rx_queue),
        flow: None,
    }
}

pub fn connects() -> Option<Connects> {
    let counters = network_counters("self")?;
    Some(Connects { begun: *counters.get("Tcp:ActiveOpens")?, failed: *counters.get("Tcp:AttemptFails")? })
}

/// Those of the process's network. `procfs` refuses this file whenever a kernel has other columns than it knows.
pub(crate) fn network_counters(process: &str) -> Option<HashMap<String, u64>> {
    let table = std::fs::read_to_string(format!("/proc/{process}/net/snmp")).ok()?;
    let rows: Vec<_> = table.lines().filter_map(|line| line.split_once(' ')).collect();
    let mut counters = HashMap::<String, u64>::new();
    for [(protocol, names), (_, numbers)] in rows.as_chunks().0 {
        let pairs = names.split(' ').zip(numbers.split(' '));
        counters.extend(pairs.filter_map(|(name, number)| Some((format!("{protocol}{name}"), number.parse().ok()?))));
    }
    Some(counters)
}

/// Parents come before their children.
pub fn descendants(pid: u32) -> Vec<Child> {
    let all = all_processes().unwrap_or_default();
    let children_of = |parent: u32| all.iter().filter(move |child| child.parent == parent).cloned();
    let mut found: Vec<_> = children_of(pid).collect();
    let mut next = 0;
    while next < found.len() && found.len() < MOST_DESCENDANTS {
        found.extend(children_of(found[next].pid));
        next += 1;
    }
    found.truncate(MOST_DESCENDANTS);
    found
}

/// Those that began after this process, are no longer under it, and can write to a pipe from which it reads.
pub fn left_behind(pid: u32) -> Vec<Child> {
    let pipes = |pid: u32, mode: FDPermissions| -> Vec<u64> {
        let descriptors = process(pid).and_then(|process| process.fd()).into_iter().flatten().flatten();
        let inode = |target| if let FDTarget::Pipe(inode) = target { Some(inode) } else { None };
        descriptors.filter(|it| it.fd > 0 && it.mode().contains(mode)).filter_map(|it| inode(it.target)).collect()
    };
    let all = all_processes().unwrap_or_default();
    let find = |pid: u32| all.iter().find(|process| process.pid == pid);
    let Some(reader) = find(pid) else { return Vec::new() };
    let read = pipes(pid, FDPermissions::READ);
    let is_under_it = |child: &Child| {
        std::iter::successors(Some(child), |it| find(it.parent)).take(all.len()).any(|it| it.pid == pid)
    };
    let strays = all.iter().filter(|other| other.age <= reader.age && !is_under_it(other));
    let holding = strays.filter(|other| pipes(other.pid, FDPermissions::WRITE).iter().any(|pipe| read.contains(pipe)));
    holding.take(MOST_DESCENDANTS).cloned().collect()
}

/// Not every kernel lists a process's children.
fn all_processes() -> ProcResult<Vec<Child>> {
    let uptime = (Uptime::current()?.uptime * SECOND as f64) as Micros;
    let micros = |ticks: u64| ticks.saturating_mul(SECOND) / procfs::ticks_per_second().max(1);
    let stats = procfs::process::all_processes()?.flatten().flat_map(|process| process.stat());
    let alive = stats.filter(|stat| stat.state != 'Z').map(|stat| Child {
        pid: stat.pid.cast_unsigned(),
        parent: stat.ppid.cast_unsigned(),
        age: uptime.saturating_sub(micros(stat.starttime)),
        cpu: micros(stat.utime + stat.stime),
        program: stat.comm,
    });
    Ok(alive.collect())
}

pub fn open_files(pid: u32) -> Option<OpenFiles> {
    let process = process(pid).ok()?;
    let limit = match process.limits().ok()?.max_open_files.soft_limit {
        LimitValue::Value(limit) => Some(limit),
        LimitValue::Unlimited => None,
    };
    Some(OpenFiles { count: process.fd_count().ok()? as u64, limit })
}

pub fn descriptors(pid: u32) -> Option<Descriptors> {
    let mut kinds = Descriptors::default();
    for descriptor in process(pid).ok()?.fd().ok()?.flatten() {
        match descriptor.target {
            FDTarget::Socket(_) => kinds.sockets += 1,
            FDTarget::Pipe(_) => kinds.pipes += 1,
            FDTarget::Path(_) => kinds.files += 1,
            _ => kinds.others += 1,
        }
    }
    Some(kinds)
}

/// How long its threads have together been ready to run, and waiting for a core.
pub fn time_runnable(pid: u32) -> Option<Micros> {
    let threads = process(pid).ok()?.tasks().ok()?.flatten();
    threads.filter_map(|thread| Some(thread.schedstat().ok()?.run_delay / 1000)).reduce(u64::saturating_add)
}

/// The parts of its memory that come from its program's file, and can be written.
pub(crate) fn program_variables(pid: u32) -> io::Result<Vec<Range<u64>>> {
    let process = process(pid).map_err(io::Error::other)?;
    let program = MMapPath::Path(process.exe().map_err(io::Error::other)?);
    let mut ranges = Vec::new();
    for map in process.maps().map_err(io::Error::other)? {
        if map.pathname == program && map.perms.contains(MMPermissions::WRITE) {
            ranges.push(map.address.0..map.address.1);
        }
    }
    Ok(ranges)
}

#[cfg(test)]
mod tests {
    use std::io::{Read as _, Write as _};
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::OwnedFd;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_refused_connect_is_counted() {
        let before = connects().unwrap();
        let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        TcpStream::connect(closed).unwrap_err();
        assert!(connects().unwrap().since(before).failed >= 1);
    }

    #[test]
    fn a_childs_connection_shows_what_has_passed_over_it() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let mut client = TcpStream::connect(address).unwrap();
        let (mut server, _) = listener.accept().unwrap();
        client.write_all(b"hello").unwrap();
        server.read_exact(&mut [0; 5]).unwrap();
        server.write_all(b"hi").unwrap();
        client.peek(&mut [0; 2]).unwrap();
        let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(OwnedFd::from(client)).spawn().unwrap();

        let sockets = sockets(&[cat.id()]).unwrap();
        let [socket] = sockets[..] else { panic!("{sockets:?}") };
        let flow = socket.flow.unwrap();
        assert_eq!((socket.peer, socket.state, socket.unread_bytes), (address, SocketState::Open, 2));
        assert_eq!((flow.sent_bytes, flow.received_bytes), (5, 2));
        assert!(descendants(std::process::id()).iter().any(|child| child.pid == cat.id()));
        cat.wait().unwrap();
    }
}

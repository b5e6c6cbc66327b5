//! A capture as pcapng, with an interface for each device and the verdict as each frame's comment.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use pcap_file::DataLink;
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption};
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption, InterfaceTsResolution,
};
use pcap_file::pcapng::blocks::interface_statistics::{InterfaceStatisticsBlock, InterfaceStatisticsOption};
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use pcap_file::pcapng::blocks::section_header::{SectionHeaderBlock, SectionHeaderOption};

use super::Sink;
use crate::daemon::control::capture::{End, Record};

const INBOUND: u32 = 1;

/// Blocks are laid out in memory first, so that `out` gets each whole and its errors keep their kind.
pub struct Pcapng<W> {
    out: W,
    blocks: PcapNgWriter<Vec<u8>>,
    snap_len: u16,
    interfaces: HashMap<Option<String>, u32>,
}

impl<W: Write> Pcapng<W> {
    pub fn new(out: W, agent: &str, snap_len: u16) -> io::Result<Self> {
        let options = vec![
            SectionHeaderOption::UserApplication(concat!("fulmar ", env!("CARGO_PKG_VERSION")).into()),
            SectionHeaderOption::Common(CommonOption::Comment(format!("Captured on {agent}").into())),
        ];
        let section = SectionHeaderBlock { options, ..SectionHeaderBlock::default() };
        let blocks = PcapNgWriter::with_section_header(Vec::new(), section).map_err(io::Error::other)?;
        let mut file = Self { out, blocks, snap_len, interfaces: HashMap::new() };
        // Readers refuse a file with no interface, and this one also holds the count of what was missed.
        file.interface(None)?;
        file.emit()?;
        Ok(file)
    }

    fn interface(&mut self, device: Option<&str>) -> io::Result<u32> {
        let (key, next) = (device.map(str::to_owned), self.interfaces.len() as u32);
        if let Some(&id) = self.interfaces.get(&key) {
            return Ok(id);
        }
        let mut options = vec![
            InterfaceDescriptionOption::IfName(device.unwrap_or("socket").into()),
            InterfaceDescriptionOption::IfTsResol(InterfaceTsResolution::NANO),
        ];
        if device.is_none() {
            let made_up = "UDP sockets; the Ethernet, IP and UDP headers are made from the addresses";
            options.push(InterfaceDescriptionOption::Common(CommonOption::Comment(made_up.into())));
        }
        let block = InterfaceDescriptionBlock { linktype: DataLink::ETHERNET, snaplen: self.snap_len.into(), options };
        self.blocks.write_pcapng_block(block).map_err(io::Error::other)?;
        self.interfaces.insert(key, next);
        Ok(next)
    }

    fn emit(&mut self) -> io::Result<()> {
        let written = self.out.write_all(self.blocks.get_ref());
        self.blocks.get_mut().clear();
        written
    }
}

impl<W: Write> Sink for Pcapng<W> {
    fn frame(&mut self, record: &Record, bytes: &[u8]) -> io::Result<()> {
        let comment = EnhancedPacketOption::Common(CommonOption::Comment(comment(record).into()));
        let block = EnhancedPacketBlock {
            interface_id: self.interface(record.device.as_deref())?,
            timestamp: Duration::from_nanos(record.unix_ns),
            original_len: record.len,
            data: bytes.into(),
            options: vec![EnhancedPacketOption::Flags(INBOUND), comment],
        };
        self.blocks.write_pcapng_block(block).map_err(io::Error::other)?;
        self.emit()
    }

    fn end(&mut self, end: End) -> io::Result<()> {
        let block = InterfaceStatisticsBlock {
            interface_id: 0,
            timestamp: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            options: vec![
                InterfaceStatisticsOption::IsbOsDrop(end.missed),
                InterfaceStatisticsOption::Common(CommonOption::Comment("Of all interfaces together".into())),
            ],
        };
        self.blocks.write_pcapng_block(block).map_err(io::Error::other)?;
        self.emit()
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Such as `verdict=drop reason=bad_mac role=router from=1 scmp=4/51`.
fn comment(record: &Record) -> String {
    let mut text = format!("verdict={} reason={} role={}", record.verdict.name(), record.reason, record.role.name());
    let scmp = record.scmp_type.zip(record.scmp_code).map(|(kind, code)| format!("{kind}/{code}"));
    for (key, value) in [("from", &record.from), ("to", &record.to), ("scmp", &scmp)] {
        if let Some(value) = value {
            let _ = write!(text, " {key}={value}");
        }
    }
    text
}

//! Matrices, from the links' rates and from files as people save them.

use std::collections::BTreeMap;

use fulmar_glwp::{Config, Matrix, Routers};
use fulmar_wire::{Bandwidth, InterfaceId};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const CLEAN: &str = "Mbit/s,0,1,2\n0,0,2.5,4\n1,3,0,1.25\n2,5,0.5,0\n";

fn read(text: &str) -> Result<Matrix, String> {
    let room = [0, 1, 2, 3].map(|interface| (InterfaceId(interface), Bandwidth::from_mbps(10)));
    Matrix::from_csv(text, &room.into()).map_err(|error| error.to_string())
}

#[test]
fn a_file_as_a_spreadsheet_saves_it_reads_like_a_clean_one() {
    let clean = read(CLEAN).unwrap();
    let values = clean.values(InterfaceId(1), InterfaceId(2));
    assert_eq!((values.div, values.m, values.con), (4_250_000, 1_250_000, 5_250_000));

    let european = CLEAN.replace(',', ";").replace('.', ",");
    for text in [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', ",,\n") + ",,,,,\n\n",
        format!("Allocations, as of March,,\n\n{}", CLEAN.trim_end()),
        format!("sep=;\r\nMatrix für AS 110;;;\r\n{}", european.replace('\n', "\r\n")),
        european,
        format!("Updated,3,2027\n{CLEAN}"),
        format!("Title,,\n,{}", CLEAN.replace('\n', "\n,")),
        "\"in \\ out (Mbit/s)\",0,1,2\n0,,\"2,5\",4\n1,3,,\"1,25\"\n2,5,\"0,500\",\n".to_owned(),
        ",2,1,0\n2,0,500kbit,5 Mbps\n0,4mbit,2.5 Mbit/s,0\n1,1250 kbit/s,0,3000000bit\n".to_owned(),
    ] {
        assert_eq!(read(&text).as_ref(), Ok(&clean), "{text:?}");
    }
}

#[test]
fn each_fault_is_refused_with_its_cell() {
    for (good, bad, expected) in [
        ("1.25", "-1.25", "cell D3: from interface 1 to 2: \"-1.25\" is negative"),
        (",0,1.25", ",0", "cell D3: the row has 3 cells, and the header 4"),
        ("1.25", "1,25", "cell E3: the row has 5 cells"),
        (
            "1.25",
            "6.5",
            "cell D3: from interface 1 to 2: with it, 10.5 Mbit/s go out by interface 2, which has room for 10",
        ),
        ("2.5", "11", "cell C2: from interface 0 to 1: with it, 11 Mbit/s go in by interface 0"),
        ("1.25", "1.250", "cell D3: from interface 1 to 2: \"1.250\" may have a separator of thousands"),
        ("1.25", "1e6", "cell D3: from interface 1 to 2: \"1e6\" is no whole number of bits"),
        ("1.25", "#REF!", "cell D3"),
        ("3,0,", "3,1,", "cell C3: from interface 1 to 1: no path leaves"),
        ("Mbit/s", "", "cell C2: from interface 0 to 1: \"2.5\" has no unit"),
        ("Mbit/s", "10Mbit/s", "cell C2: from interface 0 to 1: the corner, \"10Mbit/s\", has a number"),
        ("Mbit/s", "x 1000 bit/s", "cell C2: from interface 0 to 1: the corner"),
        ("s,0,", "s,0.0,", "cell B1: \"0.0\" is no interface"),
        ("1,2\n", "1,9\n", "cell D1: topology.json has no interface 9"),
        ("1,2\n", "1,1\n", "cell D1: interface 1 is named twice"),
        ("\n2,5", "\r\n\r\n\r\nSum,5", "cell A6: \"Sum\" is no interface"),
        ("2,5,0.5,0\n", "", "cell D1: interface 2 has a column, and no row"),
        ("0.5,0\n", "0.5,0\n3,0,0,0\n", "cell E1: interface 3 has a row, and no column"),
        ("Mbit/s,0,1,2\n", "", "no row names the egress interfaces"),
    ] {
        let error = read(&CLEAN.replacen(good, bad, 1)).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    let wide = String::from_iter((0..257).map(|interface| format!(",{interface}")));
    assert!(read(&wide).unwrap_err().contains("the limit is 256"));
}

fn config(rates: &[u64], reservable: f64) -> (Config, BTreeMap<InterfaceId, Option<(Bandwidth, f64)>>) {
    let rate = |(id, &bps): (u16, &u64)| (InterfaceId(id), (bps > 0).then_some((Bandwidth::from_bps(bps), reservable)));
    let neighbours = (1..rates.len() as u16).map(|id| (InterfaceId(id), "192.0.2.1:30270".parse().unwrap())).collect();
    (Config { neighbours, ..Config::default() }, (0..).zip(rates).map(rate).collect())
}

#[test]
fn guarantees_and_reservations_never_take_over_nine_tenths_of_a_link() {
    let matrix = |rates: &[u64], reservable| {
        let (config, links) = config(rates, reservable);
        config.matrix(&links, &Routers::new()).map_err(|error| error.to_string())
    };
    let default = matrix(&[0, 100_000_000, 20_000_000], 0.8).unwrap();
    let entries = [(0, 1), (1, 2), (2, 0)].map(|(from, to)| default.values(InterfaceId(from), InterfaceId(to)).m);
    assert_eq!(entries, [5_000_000, 1_000_000, 1_000_000]);
    assert!(matrix(&[0, 100_000_000], 0.81).unwrap_err().contains("links.1.reservable it exceeds 0.9"));
    assert!(matrix(&[0, 0], 0.8).unwrap_err().contains("glwp.neighbours.1: the link has no rate"));
}

#[test]
fn transit_between_two_routers_counts_against_the_internal_link() {
    let (mut config, links) = config(&[100_000_000; 3], 0.8);
    let routers = Routers::from([1, 2].map(|id| (InterfaceId(id), ([192, 0, 2, 1], id).into())));
    let transit = |routers| config.matrix(&links, routers).unwrap().values(InterfaceId(1), InterfaceId(2)).m;
    assert_eq!([&Routers::new(), &routers].map(transit), [5_000_000, 2_500_000]);

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, CLEAN.replace("2,5,", "2,6,")).unwrap();
    config.matrix = Some(file.path().into());
    assert!(config.matrix(&links, &Routers::new()).is_ok());
    assert!(config.matrix(&links, &routers).unwrap_err().to_string().contains("10.75 Mbit/s cross interface 0"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_default_takes_at_most_a_tenth_of_any_link(rates in prop::collection::vec(64_000..1u64 << 43, 2..12), owners in [0..2u16, 0..2, 0..2]) {
        let (config, links) = config(&rates, 0.8);
        let routers = (1..).zip(owners).map(|(id, port)| (InterfaceId(id), ([192, 0, 2, 1], port).into())).collect();
        let matrix = config.matrix(&links, &routers).unwrap();
        for (id, rate) in (0..).zip(rates) {
            prop_assert!((0..=rate / 10 + 1).contains(&matrix.share(InterfaceId(id), &routers).bps()));
        }
    }

    #[test]
    fn a_damaged_file_is_refused_or_fits_its_links(at: Index, cut in 0..4usize, damage in "[-0-9.,;\"\r\n é]{0,4}") {
        let at = at.index(CLEAN.len() - cut);
        if let Ok(matrix) = read(&[&CLEAN[..at], &damage, &CLEAN[at + cut..]].concat()) {
            prop_assert!((0..4).all(|id| matrix.share(InterfaceId(id), &Routers::new()) <= Bandwidth::from_mbps(10)));
        }
    }
}

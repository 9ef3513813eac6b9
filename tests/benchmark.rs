//! What the benchmark makes of its figures: verdicts, tables and the picture.
#![allow(clippy::unwrap_used)]

#[allow(dead_code, reason = "no row is run here")]
#[path = "../benches/error.rs"]
mod error;
#[expect(dead_code, reason = "nothing is timed here")]
#[path = "../benches/measure.rs"]
mod measure;
#[path = "../benches/plot.rs"]
mod plot;
#[path = "../benches/table.rs"]
mod table;

use table::{Line, Results, Target, Unit};

fn results() -> Results {
    let compare = |what, own: f64, target| {
        Line::new(what, Unit::Seconds, own).against("a peer", 4e-3).target(target)
    };
    let lines = vec![
        compare("wins", 1e-3, Target::Faster(2.0)),
        compare("loses", 16e-3, Target::AtMost(2.0)),
        Line::new("alone", Unit::BytesPerSecond, 2e9).target(Target::AtLeast(3e9)),
    ];
    Results { hardware: "R&D <1>".into(), lines, ..Results::default() }
}

#[test]
fn saved_results_give_the_same_table() {
    let saved: Results = serde_json::from_str(&serde_json::to_string(&results()).unwrap()).unwrap();
    let table = saved.to_string();
    assert_eq!(table, results().to_string());
    for row in [
        "| wins | 1000 µs | a peer | 4000 µs | 4.00x faster | 2x faster | met |",
        "| loses | 16.0 ms | a peer | 4000 µs | 4.00x | at most 2x | missed |",
        "| alone | 2.0 GB/s | | | | at least 3.0 GB/s | missed |",
    ] {
        assert!(table.split_whitespace().collect::<Vec<_>>().join(" ").contains(row), "{table}");
    }
}

#[test]
fn a_win_and_a_loss_of_the_same_factor_mirror_each_other() {
    let svg = plot::svg(&[results()]);
    assert!(svg.contains("R&amp;D &lt;1>") && !svg.contains("alone"), "{svg}");
    // The scale runs from 1/4 at 500 to 4 at 930. After a line's name come its bar and its target.
    let shapes = |name| -> Vec<_> {
        let rest = svg.lines().skip_while(|line| !line.contains(name));
        let boxes = rest.filter(|line| line.starts_with("<rect")).take(2);
        boxes.map(|line| [1, 5, 9].map(|at| line.split('\'').nth(at).unwrap())).collect()
    };
    assert_eq!(shapes(">wins<"), [["715", "215", "#2166ac"], ["822", "2", "black"]]);
    assert_eq!(shapes(">loses<"), [["500", "215", "#d95f02"], ["607", "2", "black"]]);
}

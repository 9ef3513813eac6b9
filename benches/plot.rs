//! The picture of the results: for each line that has a peer, a bar from 1, where the two are
//! level, to their ratio.

use crate::table::{Line, Results, Target};

const WIDTH: usize = 1000;
const STEP: usize = 19;
/// Where the scale begins and ends.
const LEFT: f64 = 500.0;
const RIGHT: f64 = 930.0;
const MET: &str = "#2166ac";
const MISSED: &str = "#d95f02";
const PLAIN: &str = "#999999";

/// A logarithmic scale, from one power of two to another.
struct Scale(i32, i32);

impl Scale {
    fn holding(gains: impl Iterator<Item = f64>) -> Self {
        gains.map(f64::log2).fold(Self(-1, 1), |Self(least, most), power| {
            Self(least.min(power.floor() as i32), most.max(power.ceil() as i32))
        })
    }

    fn x(&self, gain: f64) -> f64 {
        let share = (gain.log2() - f64::from(self.0)) / f64::from(self.1 - self.0);
        (LEFT + (RIGHT - LEFT) * share).round()
    }
}

/// The peer's figure over Tercet's.
fn gain(line: &Line) -> Option<f64> {
    line.ratio.map(f64::recip).filter(|gain| gain.is_finite() && *gain > 0.0)
}

fn least_gain(line: &Line) -> Option<f64> {
    match line.target {
        Target::Faster(least) => Some(least),
        Target::AtMost(most) => Some(most.recip()),
        Target::AtLeast(_) | Target::None => None,
    }
}

fn bars(run: &Results) -> impl Iterator<Item = (&Line, f64)> {
    run.lines.iter().filter_map(|line| Some((line, gain(line)?)))
}

fn factor(gain: f64, decimals: usize) -> String {
    let loss = if gain < 1.0 { "1/" } else { "" };
    format!("{loss}{:.decimals$}", gain.max(gain.recip()))
}

/// The picture so far, and the baseline of its last line of text.
struct Page(String, usize);

impl Page {
    fn text(&mut self, x: f64, style: &str, text: &str) {
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        self.0 += &format!("<text x='{x}' y='{}' {style}>{text}</text>\n", self.1);
    }

    /// A box on the current line, which reaches `overhang` above and below the text.
    fn block(&mut self, [from, to]: [f64; 2], overhang: usize, colour: &str) {
        let (x, width) = (from.min(to), (to - from).abs().max(1.0));
        let (y, height) = (self.1 - 10 - overhang, 11 + 2 * overhang);
        self.0 +=
            &format!("<rect x='{x}' y='{y}' width='{width}' height='{height}' fill='{colour}'/>\n");
    }

    fn legend(&mut self) {
        self.1 += STEP + 4;
        let what = "The peer's time or memory over Tercet's. Right of 1, Tercet takes less.";
        self.text(10.0, "", what);
        let keys = [(MET, "target met"), (MISSED, "target missed"), (PLAIN, "no target")];
        for (at, (colour, meaning)) in (0..).zip(keys) {
            let x = LEFT + 120.0 * f64::from(at);
            self.block([x, x + 16.0], 0, colour);
            self.text(x + 22.0, "", meaning);
        }
        self.block([LEFT + 360.0, LEFT + 362.0], 3, "black");
        self.text(LEFT + 370.0, "", "target");
    }

    fn heading(&mut self, hardware: &str, scale: &Scale) {
        self.1 += 2 * STEP;
        self.text(10.0, "font-weight='bold'", hardware);
        self.1 += STEP;
        for gain in (scale.0..=scale.1).map(|power| 2f64.powi(power)) {
            self.text(scale.x(gain), "text-anchor='middle'", &factor(gain, 0));
        }
    }

    fn bar(&mut self, line: &Line, gain: f64, scale: &Scale) {
        self.1 += STEP;
        for power in scale.0..=scale.1 {
            let colour = if power == 0 { "#555555" } else { "#e2e2e2" };
            self.block([scale.x(2f64.powi(power)); 2], 4, colour);
        }
        self.text(10.0, "", &line.row);
        self.text(180.0, "", &line.what);
        self.text(350.0, "", line.against.as_deref().unwrap_or_default());
        let colour = line.met.map_or(PLAIN, |met| if met { MET } else { MISSED });
        self.block([scale.x(1.0), scale.x(gain)], 0, colour);
        if let Some(x) = least_gain(line).map(|least| scale.x(least)) {
            self.block([x - 1.0, x + 1.0], 3, "black");
        }
        self.text(WIDTH as f64 - 10.0, "text-anchor='end'", &factor(gain, 2));
    }
}

pub fn svg(runs: &[Results]) -> String {
    let marks = |(line, gain)| least_gain(line).into_iter().chain([gain]);
    let scale = Scale::holding(runs.iter().flat_map(bars).flat_map(marks));
    let mut page = Page(String::new(), 0);
    page.legend();
    for run in runs {
        page.heading(&run.hardware, &scale);
        bars(run).for_each(|(line, gain)| page.bar(line, gain, &scale));
    }
    let (body, height) = (page.0, page.1 + STEP);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' width='{WIDTH}' \
         height='{height}' font-family='Helvetica, Arial, sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n"
    )
}

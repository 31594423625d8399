//! One finding: its story, with a stack and the source lines for each step.

use super::drawing::Drawing;
use super::test_label;
use crate::report::forms::Sources;
use crate::report::model::{Item, Told};
use crate::report::words::place;
use crate::rules::Rule;
use crate::stack::symbols::Frame;
use askama::Template;

/// Later findings start folded, so that a long report opens at once.
const OPEN_FINDINGS: usize = 20;
/// From the user's frame outwards. The rest are folded.
const OPEN_FRAMES: usize = 6;

#[derive(Template)]
#[template(path = "finding.html")]
pub struct Finding<'a> {
    number: usize,
    item: &'a Item,
    is_open: bool,
    steps: Vec<Step<'a>>,
    drawing: Option<Drawing>,
}

struct Step<'a> {
    sentence: String,
    frames: Vec<FrameRow<'a>>,
    outer_frames: Vec<FrameRow<'a>>,
    source: Vec<SourceLine>,
}

struct FrameRow<'a> {
    function: &'a str,
    file: &'a str,
    place: String,
    is_wrapper: bool,
}

struct SourceLine {
    number: usize,
    text: String,
    is_the_call: bool,
}

impl<'a> Finding<'a> {
    pub fn new(number: usize, item: &'a Item, sources: &mut Sources) -> Finding<'a> {
        let mut steps = vec![Step::new(&item.blamed, 3, sources)];
        steps.extend(item.story.iter().map(|told| Step::new(told, 1, sources)));
        // The surroundings of growth show only the newest of the objects.
        let has_drawing = item.graph.nodes.len() > 1 && item.rule != Rule::Growth;
        let drawing = has_drawing.then(|| Drawing::new(&item.graph));
        Finding {
            number,
            item,
            is_open: number < OPEN_FINDINGS && item.is_serious() && !item.is_brief(),
            steps,
            drawing,
        }
    }
}

impl<'a> Step<'a> {
    /// `reach` is how many lines are quoted on each side of the call.
    fn new(told: &'a Told, reach: usize, sources: &mut Sources) -> Step<'a> {
        let stack = &told.stack;
        let row = |(frame, &is_wrapper): (&'a Frame, &bool)| FrameRow {
            function: frame.function.as_deref().unwrap_or("??"),
            file: frame.file.as_deref().unwrap_or(&frame.module),
            place: place(frame),
            is_wrapper,
        };
        let mut frames: Vec<_> = stack.frames.iter().zip(&stack.is_wrapper).map(row).collect();
        let first_user = frames.iter().position(|row| !row.is_wrapper).unwrap_or(0);
        let open = stack.inside_test.min(first_user + OPEN_FRAMES).max(1);
        let outer_frames = frames.split_off(open.min(frames.len()));
        Step { sentence: told.sentence(), frames, outer_frames, source: excerpt(stack.location(), reach, sources) }
    }
}

/// The lines around a frame's, without their common indentation.
fn excerpt(frame: Option<&Frame>, reach: usize, sources: &mut Sources) -> Vec<SourceLine> {
    let mut lines = sources.around(frame, reach);
    for (_, text) in &mut lines {
        *text = text.trim_end().replace('\t', "    ");
    }
    let indentation = lines.iter().filter_map(|(_, text)| text.find(|c| c != ' ')).min().unwrap_or(0);
    let line = |(number, text): (usize, String)| SourceLine {
        number,
        text: text.get(indentation..).unwrap_or("").to_owned(),
        is_the_call: frame.and_then(|frame| frame.line) == Some(number as u32),
    };
    lines.into_iter().map(line).collect()
}

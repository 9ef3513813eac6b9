//! Getting a kernel's image onto a lane, from the first of its forms that the lane supports.

use tercet_backends::{CompileFor, Form, Image, Lane, Need, Program};
use tercet_core::{Failure, Limits};
use tercet_policies::ErrorKind;

pub(super) struct LoadedImage {
    pub image: Image,
    pub program: Program,
    pub limits: Limits,
}

impl LoadedImage {
    pub fn new(lane: &mut dyn Lane, image: Image) -> Result<Self, Failure> {
        let (program, limits) = lane.programs().load(&image)?;
        Ok(Self { image, program, limits })
    }

    /// Tries each form in turn. If the lane supports none, gives the first refusal.
    pub fn first_of(lane: &mut dyn Lane, lane_id: &str, forms: &[Form]) -> Result<Self, Failure> {
        let mut refusal = None;
        for form in forms {
            match image_of(lane, lane_id, form).and_then(|image| Self::new(lane, image)) {
                Err(failure) if failure.kind == ErrorKind::Unsupported && !failure.fatal => {
                    refusal.get_or_insert(failure);
                }
                outcome => return outcome,
            }
        }
        Err(refusal.unwrap_or_else(|| Failure::invalid("the kernel has no form")))
    }
}

fn image_of(lane: &mut dyn Lane, lane_id: &str, form: &Form) -> Result<Image, Failure> {
    let programs = lane.programs();
    let (image, needs) = match form {
        Form::Source(code) => {
            let image = programs.compile(code, CompileFor::Lane(lane_id));
            (image.map_err(|failure| code.explain(failure))?, &code.needs)
        }
        Form::Function(_) => return Err(Failure::unsupported("a function has no image")),
        Form::Image(prebuilt) => {
            programs.check_image(prebuilt)?;
            let mut image = prebuilt.image.clone();
            if let Some(signature) = &mut image.signature {
                signature.variables.get_or_insert_with(|| programs.variables_of(prebuilt));
            }
            (image, &prebuilt.needs)
        }
    };
    Ok(Image { cooperative: needs.iter().any(Need::is_cooperative), ..image })
}

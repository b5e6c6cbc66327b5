//! GLWP's requirements F1 to F10, as far as the services meet them. The routers' part is in the pipeline's tests.

mod allocation;
mod discovery;
mod floods;
mod matrix;
mod relay;
mod updates;
mod world;

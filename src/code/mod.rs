//! A family's instructions, the data flow in its registers, and what each instruction refers to.

	.file "lost.s"
	.include "macros.s"

# Nothing branches here, and this branches nowhere.
	.section .text.unlikely, "ax"
	func step.cold
	mov $7, %eax
	ud2
	endfunc step.cold

	.file "prog.s"
	.include "macros.s"

	.text
	.globl _start
	func _start
	mov w0, #-4
	bl walk
	sub w0, w0, #5
	mov w8, #93		// exit
	svc #0
	brk #0
	endfunc _start

	.globl walk
	func walk
	tbz w0, #31, .Lresume
	b walk.cold
.Lresume:
	add w0, w0, #1
	ret
	endfunc walk

// Linked further away than a direct branch can reach.
	.section .far_text, "ax"
	func walk.cold
	neg w0, w0
	b .Lresume
	endfunc walk.cold

// The table follows the code and holds distances back to it, as in video codecs' NEON routines.
	.file "pick.s"
	.text
	.globl pick
	.type pick, %function
pick:	and w0, w0, #3
	adr x9, .Ltable
	ldrh w8, [x9, x0, lsl #1]
	sub x9, x9, w8, uxtw
	br x9
1:	mov w0, #10
	ret
2:	mov w0, #20
	ret
3:	mov w0, #30
	ret
4:	mov w0, #40
	ret
.Ltable: .hword .Ltable-1b, .Ltable-2b, .Ltable-3b, .Ltable-4b
	.size pick, .-pick
	.section .note.GNU-stack,"",%progbits

# Code with no unwind entry, followed by its constants. The `lea` names data, not a function.
	.file "pool.s"
	.text
	.globl lookup
	.type lookup, @function
lookup:	mov %edi, %edi
	lea .Lpool(%rip), %rax
.Lload:	mov (%rax,%rdi,8), %rax
	ret
	.size lookup, .-lookup
	.p2align 4
.Lpool:	.byte 0x79, .Lload + 1 - (.Lpool + 2), 0xc3, 0, 0, 0, 0, 0	# a number that reads as `jns; ret`
	.quad 7
	.section .note.GNU-stack,"",@progbits

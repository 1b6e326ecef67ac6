	.file "shapes.s"
	.macro func name
	.text
	.globl \name
	.type \name, @function
\name:
	.endm
# A byte that wraps, with no guard: 256 entries.
	func wrapped
	mov %dil, %al
	add $0x80, %al
	movzbl %al, %eax
	lea .Lt1(%rip), %rcx
	movslq (%rcx,%rax,4), %rax
	add %rcx, %rax
	jmp *%rax
1:	mov $1, %eax
	ret
2:	mov $2, %eax
	ret
	.size wrapped, .-wrapped
	.section .rodata
	.p2align 2
.Lt1:	.rept 128
	.long 1b-.Lt1, 2b-.Lt1
	.endr
# OCaml's form: the guard is on a tagged integer, and the index is its half. 4 entries.
	func tagged
	lea -0x20(%rdi), %rax
	cmp $7, %rax
	ja 3f
	sar %rax
	lea .Lt2(%rip), %rdx
	movslq (%rdx,%rax,4), %rax
	add %rax, %rdx
	jmp *%rdx
1:	mov $1, %eax
	ret
2:	mov $2, %eax
	ret
3:	xor %eax, %eax
	ret
	.size tagged, .-tagged
	.section .rodata
.Lt2:	.long 1b-.Lt2, 2b-.Lt2, 2b-.Lt2, 1b-.Lt2
	.long 3b-.Lt2, 3b-.Lt2		# not the table's
# The target is loaded, spilled, and reloaded two blocks later. 3 entries.
	func spilled
	cmp $2, %edi
	ja 3f
	mov %edi, %edi
	lea .Lt3(%rip), %rdx
	movslq (%rdx,%rdi,4), %rax
	add %rdx, %rax
	mov %rax, -8(%rsp)
	xor %eax, %eax
4:	inc %eax
	cmp $5, %eax
	jb 4b
	mov -8(%rsp), %rcx
	jmp *%rcx
1:	mov $1, %eax
	ret
2:	mov $2, %eax
	ret
3:	xor %eax, %eax
	ret
	.size spilled, .-spilled
	.section .rodata
.Lt3:	.long 1b-.Lt3, 2b-.Lt3, 1b-.Lt3
	.section .note.GNU-stack,"",@progbits

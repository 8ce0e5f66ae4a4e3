;;;; Counts the calls of chosen functions, by wrapping them while the profiler runs.

(in-package #:runtime-prof)

(declaim (type list *counted-names* *wrapped-names*))
(defglobal *counted-names* '())
(defglobal *wrapped-names* '())

(declaim (ftype (function (string) (values list &optional)) function-names-in))
(defun function-names-in (package-name)
  (let ((package (or (find-package package-name)
                     (fail "runtime-prof: there is no package ~S to count calls in" package-name))))
    (loop for symbol being the present-symbols of package
          when (eq (symbol-package symbol) package)
            collect symbol and collect `(setf ,symbol))))

(declaim (ftype (function (&rest t) (values &optional)) profile-call-counts))
(defun profile-call-counts (&rest names)
  "Counts the calls of the named functions in later runs. A string stands for all
functions, and SETF functions, of the symbols whose home is that package."
  (dolist (name names (values))
    (unless (or (stringp name) (sb-int:legal-fun-name-p name))
      (fail "runtime-prof: ~S names neither a function nor a package" name))
    (setf *counted-names*
          (union (if (stringp name) (function-names-in name) (list name)) *counted-names*
                 :test #'equal))))

(declaim (ftype (function (t) (values boolean &optional)) countable-p))
(defun countable-p (name)
  (and (fboundp name)
       (not (and (symbolp name) (or (macro-function name) (special-operator-p name))))))

(declaim (ftype (function (name-id) (values function &optional)) make-counter))
(defun make-counter (id)
  (sb-int:named-lambda "[call counting]" (function &rest arguments)
    (declare (function function) (optimize (speed 1) (debug 0)))
    (call-c "prof_count_calls" void ((unsigned 32) id) ((unsigned 64) 1))
    (apply function arguments)))

(declaim (ftype (function () (values &optional))
                start-counting stop-counting unprofile-call-counts))
(defun start-counting ()
  (unless *wrapped-names*
    (dolist (name (remove-if-not #'countable-p *counted-names*))
      (let ((code (sb-kernel:fun-code-header (sb-kernel:%fun-fun (fdefinition name)))))
        (sb-int:encapsulate name 'count-calls (make-counter (intern-name name code)))
        (push name *wrapped-names*))))
  (values))

(defun stop-counting ()
  (loop while *wrapped-names*
        do (let ((name (pop *wrapped-names*)))
             (when (fboundp name)
               (sb-int:unencapsulate name 'count-calls))))
  (values))

(defun unprofile-call-counts ()
  "Stops counting the calls of all functions."
  (setf *counted-names* '())
  (stop-counting))

"""Examples of both kinds of message in a team's channel, for nearest-neighbor classification."""

# They stand in for the documents that a small knowledge base lacks.
WEBSITE_EXAMPLES = (
    "The web page does not show my changes.",
    "How do I edit, move or delete content on the site?",
    "I cannot log in, or I have no permission.",
    "An image, video or file fails to upload or display.",
    "The application is slow, down or shows an error message.",
    "A link, menu, form or button on the website is broken.",
    "Who must review and approve this content?",
    "The text of the site needs a translation.",
    "The layout and the styles look wrong in the browser.",
    "I lost my work and must restore an earlier version.",
    "The build or the deployment to the server failed.",
    "Where is this setting in the tool?",
)
SMALL_TALK_EXAMPLES = (
    "Who wants to get something to eat?",
    "There are snacks, coffee and drinks in the kitchen.",
    "Hello everybody, have a nice day!",
    "Enjoy your weekend and your holidays.",
    "I am off sick, on leave or working from home today.",
    "I will be late because of the traffic.",
    "I have to leave early for an appointment.",
    "When and in which room is the meeting?",
    "Congratulations and best wishes!",
    "Please welcome our new colleague.",
    "Are you coming to the team event after work?",
    "Has anyone seen my keys, or can I borrow a pen?",
    "What terrible weather we are having.",
    "Did you see the football match or the new film?",
    "That is so funny.",
    "A reminder from HR about expenses and the office building.",
)

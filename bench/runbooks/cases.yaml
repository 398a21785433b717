# Model-written and model-labelled. Each runbook lists the questions that it answers.
# The validation questions were written after the thresholds were set, and used for one correction.
runbooks:
  - title: Changes are not visible on the live site
    cause: The CDN caches pages for ten minutes
    solution: Wait ten minutes, then purge the URL in the CDN console.
    validation_questions:
      - we fixed the typo at lunch but the client just sent a screenshot with it
      - live page still has the outdated phone number
    questions:
      - I updated the opening hours an hour ago and customers are reading the previous ones
      - my colleague in Lyon has yesterday's headline on her screen while I have today's
      - the price on the public page is the one from before my edit
      - published my edit, live site looks the same as before
  - title: Image is blurry after upload
    cause: Renditions were not generated
    solution: Select the asset and click Reprocess Assets.
    validation_questions:
      - product shots look grainy once they are on the page
    questions:
      - the banner photo looks pixelated on the homepage
      - my picture came out fuzzy
      - why is the hero image such low quality on the site
  - title: Asset stays in Processing
    symptoms: An uploaded file has a Processing badge and no thumbnail.
    cause: The processing queue is full
    solution: Wait 30 minutes, then reprocess the asset.
    validation_questions:
      - uploaded ten files and none of them got a thumbnail
    questions:
      - uploaded a PDF this morning and it says processing since then
      - there's a grey box where the preview of my new photo should be in the DAM
      - my video has been spinning for two hours after I uploaded it
  - title: Page is locked by another author
    cause: The author did not unlock the page
    solution: Ask in the help channel for an administrator to unlock it.
    validation_questions:
      - it tells me Tom has this page locked, and he left the company
    questions:
      - there's a padlock on the page and Maria is on vacation
      - someone else has the page checked out and I have to edit it today
      - can't edit, it says locked
  - title: Cannot sign in to author
    symptoms: The login page reloads in a loop.
    cause: Expired single sign-on cookie
    solution: Clear the cookies for the author host, or use a private window.
    validation_questions:
      - the login screen just refreshes every time I try
      - I can't get into AEM today
    questions:
      - I enter my password and land on the same screen again
      - SSO keeps sending me back to the start
      - unable to log in this morning
  - title: Component is missing from the component browser
    cause: The template policy does not allow it
    solution: Ask a template author to add the component to the container's policy.
    validation_questions:
      - there is no teaser in the side panel on this template
    questions:
      - where did the carousel go? I could drag it in last week
      - accordion isn't in the list when I try to add a component
      - I want to insert a video component but it's not offered
  - title: Rollout does not update the live copy
    cause: Inheritance is cancelled on the component
    solution: Re-enable inheritance on the component, and roll out again.
    validation_questions:
      - I did a rollout but the Austrian live copy has not changed
    questions:
      - changed the master and the Swiss site kept its own text
      - the country pages ignore my blueprint changes
      - rolled out twice and the French copy is the same
  - title: Scheduled publication did not happen
    cause: The schedule uses the server's time zone
    solution: Publish now, and enter later schedules in UTC.
    validation_questions:
      - I scheduled the offer for midnight and it isn't up
    questions:
      - the press release was meant to go live at 9 and it's 10 now
      - I set the page to publish later and the time has passed
      - embargoed article went out an hour late
  - title: Approval workflow is stuck
    cause: The approver is absent
    solution: Reassign the work item from the workflow console.
    validation_questions:
      - the approval has been sitting with legal for a week, what do I do?
    questions:
      - my page has been waiting for sign-off since Monday
      - sent it for review three days ago and heard nothing
      - request for publication sits in pending forever
  - title: Form submissions do not arrive
    cause: The mail relay rejects the sender
    solution: Check the recipient in the form container, then open a ticket with the mail team.
    validation_questions:
      - a customer says she submitted the form twice but we never received it
    questions:
      - sales say they've had zero leads from the contact form this week
      - people fill in the signup and we get no email
  - title: Editor is very slow
    cause: Too many components on one page
    solution: Split the page, or move sections to experience fragments.
    validation_questions:
      - editing this page is painfully laggy
    questions:
      - it takes a minute to open any dialog
      - authoring is crawling today
      - the page editor freezes whenever I drag something
  - title: Links break after a page is moved
    cause: References were not adjusted
    solution: Add a redirect from the old path, and republish the referencing pages.
    validation_questions:
      - moved the careers page and all the links to it are broken now
    questions:
      - renamed a page and now the newsletter URL goes nowhere
      - since I relocated the section the menu points at dead pages
  - title: Deleted page must be restored
    solution: Open the parent in Sites, and choose Restore, then Restore Version.
    validation_questions:
      - oops, I deleted the FAQ page. Can you help?
    questions:
      - I removed the wrong page by accident
      - how do I get back a page that I deleted
      - the intern binned our campaign landing page
  - title: Page is missing from site search
    cause: The crawler runs nightly
    solution: Wait until the next day, and check that Hide in Search is off.
    validation_questions:
      - searching our website for the new whitepaper returns nothing
    questions:
      - typing the product name in our search box doesn't bring up the new article
      - new page can't be found with the search on the website
  - title: Translation job fails
    cause: The vendor's connector token expired
    solution: Ask the localization team to renew the token, then restart the job.
    validation_questions:
      - the Italian translation job ended with status error
    questions:
      - sent 12 pages to the agency for Spanish and the project shows an error
      - the translation project never came back
  - title: Page has no styling
    symptoms: Text appears without layout, fonts or colours.
    cause: The client library failed to compile
    solution: Rebuild the client libraries, and flush the dispatcher.
    validation_questions:
      - fonts and colours have vanished from the whole site
    questions:
      - the site looks like plain text from 1995
      - CSS is gone on all pages since the release
  - title: Wrong preview image on social media
    cause: The network caches the Open Graph tags
    solution: Set the featured image, publish, and refresh the link in the network's debugger.
    validation_questions:
      - when I post the link on X it picks some random picture
    questions:
      - LinkedIn shows our logo when I share the article and not the photo
      - the thumbnail on Facebook is from another campaign
  - title: Disk is almost full on author
    cause: Revision cleanup did not run
    solution: Run revision cleanup and data store garbage collection.
    validation_questions:
      - got an alert that author has 3% free disk left
    questions:
      - monitoring says 95% storage used on the author server
      - we are running out of space on the repository volume
  - title: Deployment pipeline fails in the build step
    cause: A quality gate rejected the code
    solution: Download the build log, fix the reported issue, and run the pipeline again.
    validation_questions:
      - our pipeline stopped at the build stage with a quality failure
    questions:
      - Cloud Manager went red after my merge
      - the release didn't get past the build
  - title: Tag does not appear in the tag picker
    cause: The author cannot read its namespace
    solution: Request read access to the namespace.
    validation_questions:
      - the Sustainability tag isn't offered when I tag my article
    questions:
      - marketing created a new tag and I can't select it
      - half of the taxonomy is invisible to me when tagging

# Questions that none of these runbooks, and none of the sample's, answers.
ordinary_questions:
  - How do I publish a page?
  - How do I upload an image?
  - What size should a hero image be?
  - How do I schedule a page for next Monday?
  - How do I create a live copy?
  - How do I add a component to a page?
  - How do I start a translation project?
  - Where do I create a new tag?
  - How do I move a page?
  - How do I lock a page while I work on it?
  - Who approves pages for the US site?
  - Who owns /content/site/en/products?
  - How do I build a contact form?
  - What is an experience fragment?
  - Can I preview a page on a phone?
  - How do I set up a replication agent?
  - What is the difference between author and publish?
  - How do I create a workflow model?
  - How do I write a Sling model?
  - How do I add alt text to an image?
  - How do I create a client library?
  - How do I set a vanity URL?
  - create a page from a template
  - naming rules for assets
  - steps to unpublish a page
  - I want to add a video to the home page
  - I need access to the German site
  - Is there a way to bulk edit page properties?
  - How do I configure a pipeline in Cloud Manager?
  - What is the capital of France?
  - Anyone up for lunch at 12?
  - it's broken again
  - the printer on the second floor is not working
  - my laptop is slow
  - the rich text editor strips my table formatting
  - the date picker shows the wrong month
  - Wie veröffentliche ich eine Seite?
  - Comment ajouter une image ?
  - ページを公開する方法を教えてください
  - thanks, that worked

ordinary_validation_questions:
  - How do I crop an image?
  - How do I sign out?
  - Which components can I use in the footer?
  - How does a rollout work?
  - Can I schedule an unpublish?
  - Who can approve my page?
  - How do I delete a page?
  - How do I exclude a page from site search?
  - Where are translations stored?
  - How do I set the image for social sharing?
  - What does the build step of the pipeline run?
  - add a tag to a page
  - please explain how page locking works
  - tell me about form validation
  - I'd like to change the font of a heading
  - our guidelines for link text
  - the meeting room screen is blank
  - my spell checker underlines everything
  - the map component shows the wrong city
  - we launch the new site in March

# A sheet in other languages, searched with the default English model and with no rewriting.
foreign_runbooks:
  - title: 公開後も古い内容が表示される
    solution: 15分待ってから、CDNのキャッシュを削除してください。
    questions: [ページを更新したのに古い内容のままです, 公開したけど古いテキストが表示されます]
  - title: ページがロックされて編集できない
    solution: 管理者にロックの解除を依頼してください。
    questions: [ページがロックされていて編集できません, 他の人がロックしたページを編集したい]
  - title: 画像のアップロードに失敗する
    solution: ファイルサイズを20MB以下にしてください。
    questions: [画像をアップロードするとエラーになります, 写真のアップロードが失敗しました]
  - title: 复制队列被阻塞
    solution: 清除队列中的第一项，然后重试。
    questions: [发布页面时复制队列阻塞了, 队列一直被阻塞怎么办]
  - title: 无法登录作者环境
    solution: 清除浏览器的Cookie后重新登录。
    questions: [今天早上我无法登录, 作者环境登录不了]
  - title: Alte Inhalte nach der Veröffentlichung sichtbar
    solution: 15 Minuten warten, dann den Cache leeren.
    questions: [Ich sehe nach der Veröffentlichung noch alte Inhalte, Auf der Seite steht noch der alte Text]
  - title: Bild wird unscharf angezeigt
    solution: Das Asset erneut verarbeiten.
    questions: [Mein Bild ist unscharf, Das Foto auf der Startseite wird unscharf dargestellt]
ordinary_foreign_questions:
  - ページを公開する方法を教えてください
  - 画像のサイズはいくつですか
  - 新しいタグを作成したいです
  - メールが届きません
  - 明日は休みです
  - 如何创建新页面
  - 表单提交失败
  - 今天天气很好
  - Wie veröffentliche ich eine Seite?
  - Das Formular sendet keine E-Mails
  - Ich brauche Zugriff auf die deutsche Seite
  - Der Drucker im zweiten Stock geht nicht
